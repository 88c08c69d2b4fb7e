"""The images and the files in deploy/, with the real tools that read them."""
