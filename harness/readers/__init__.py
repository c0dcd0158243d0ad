"""Read the files that users give: scripts, health files and journals."""
