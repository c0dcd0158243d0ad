"""What a fix changed, from a picture of the target before it and one after."""
