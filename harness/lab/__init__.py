"""The lab: a disposable Debian VM to try a run on. `folder.up` and `folder.down` are the way in."""
