"""PandaSet: JSON poses, JPEG images and pickled tables."""
