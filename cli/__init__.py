"""The twinview command."""
