"""One file for each rule, or pair of rules. Importing it registers them."""
