"""The release number, which stored files record."""

VERSION = "0.1.0"
