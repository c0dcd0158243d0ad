"""`harness replay`: what another policy would have done with the recorded attempts.

`scenario` and `clamps` say what is to change, and `load` reads that from a file and flags. `rejudge` puts
each rule's attempts through the core again, and `compare` holds the result against the record.
"""
