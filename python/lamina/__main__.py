"""Prints each device found, and why each other back end is off."""

from lamina import device_report

print(device_report(), end="")
