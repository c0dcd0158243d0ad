"""Treat an image's root folder as a host.

Nothing runs in the folder itself. Each command gets a `sandbox` whose `/` is an overlay of three layers:

    scratch    in memory: what a check or a scan writes, gone when it ends
    draft      in the `workspace`: what fixes have written since the last checkpoint
    folder     the image, with the accepted fixes

Saving a checkpoint writes the draft into the folder, in one `transaction`, so a fix that is reverted has
never been there. A draft is trusted only by the process that made it, and only if its disk never filled up.

A fix that writes to a file with several hard links changes only the name that it used. The checks and the
scan see just that, so the verdict holds for the image.
"""
