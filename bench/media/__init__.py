"""Images, video and audio, beside Pillow, `webdataset`, torchvision, PyAV and torchcodec."""
