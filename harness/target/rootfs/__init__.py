"""What it takes to treat an image's root folder as a host.

Nothing runs in the folder itself. Each command gets a sandbox whose `/` is an overlay:

    scratch    in memory: what a check or a scan writes, gone when it ends
    draft      in the workspace: what fixes have written since the last checkpoint
    folder     the image, with the accepted fixes

Saving a checkpoint writes the draft into the folder, so a fix that is reverted has never been there.
A draft is trusted only by the process that made it, and only if its disk had room throughout.
"""
