"""What the host's schedulers know. `protocol` says what each must provide, and `registry` lists them."""
