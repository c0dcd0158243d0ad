"""`make lab-image`: build the image of the tests' lab ahead of them, without booting it."""

from harness.lab import content, folder, image

if __name__ == "__main__":
    guest = folder.Guest()
    image.ensure_image(guest.release, content.read(None, guest.profile).packages, print)
