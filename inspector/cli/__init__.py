"""The command line: read the arguments, call one function, print. Imports wait until a command needs them."""
