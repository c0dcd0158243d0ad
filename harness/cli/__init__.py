"""The command line. A command parses its flags, calls the packages below, and prints through `output`.

`main` lists the commands, and the module that each is in.
"""
