"""From rows to a LightGBM booster: encoding, binning and boosting."""
