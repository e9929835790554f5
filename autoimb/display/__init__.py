"""Charts and HTML pages of a model and some rows. A loaded model can use them, as none needs the search."""
