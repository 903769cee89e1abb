"""Lightness models: functions from luminance `[..., height, width]` to an image of that shape."""
