"""Fix scripts: worked out from requirements (`derive`), and read for what they do (`shell`)."""
