"""Take the fixes that a twin has proved to hosts that are in service.

`selection` picks the fixes, `classes` sorts them, and `plan` is the file that a person reviews. `fleet` takes
that from host to host. On each, `triage` says which steps may run, `steps` tries them under the guard, and
`host` has the whole order of work.
"""
