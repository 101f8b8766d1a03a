"""YOLO: a text file of objects per image, as Ultralytics, Roboflow and Darknet lay them out."""
