"""What is known of a camera: its Profile, and the state of its sensor at one ISO."""
