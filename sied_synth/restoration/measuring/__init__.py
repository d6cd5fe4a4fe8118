"""What a dark frame tells of itself: its noise, its black, its warm pixels and its exposure."""
