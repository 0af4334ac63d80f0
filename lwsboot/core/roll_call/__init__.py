"""What the roll call compares among the pods. `plan` makes the same comparison on a manifest."""
