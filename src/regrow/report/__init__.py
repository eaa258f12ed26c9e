"""The HTML reports. `pages` are made of `sections`, which draw the `stats` with `svg` and `html`."""
