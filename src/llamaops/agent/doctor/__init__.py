"""The checks of `doctor` and `validate-reboot`, from the card up to the speed."""
