"""What a cell, a column and a label are, however they are typed or spelled."""
