"""Pascal VOC: an XML file of objects per image, in the official layout or as labelling tools write it."""
