"""The HTML reports. A `page` is made of `sections`, which draw the `stats` with `svg` and `html`."""
