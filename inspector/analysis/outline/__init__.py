"""The model as a tree, from the names of its scopes or else from what repeats."""
