"""What a cell means, however it is typed or spelled: a number, a date, a level, terms, or nothing."""
