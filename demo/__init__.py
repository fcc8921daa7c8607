"""The demo detector: its generated scenes, its training, and the demo itself."""
