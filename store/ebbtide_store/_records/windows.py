"""The windows and layouts that the brake has accepted."""
