"""The only code that touches a host. A target has three parts, which know little of each other:

- a connection (`connections/`) runs commands on it, and `Host` says which ones a run needs;
- the scanner (`scanner.py`) runs oscap over that connection;
- a checkpoint back end (`checkpoints/`) saves and restores it, from the outside.

`target.open_target` is the way in. A target is a machine that is reached by SSH, or an image's root folder,
for which `rootfs/` has the sandbox and the storage.
"""
