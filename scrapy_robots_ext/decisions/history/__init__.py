"""What earlier runs of a spider have fetched, and what that makes needless now."""
