"""The secure sum: masks, secret sharing, fixed point and both roles. No I/O."""
