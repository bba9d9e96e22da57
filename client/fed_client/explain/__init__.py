"""What a model relied on in each record. Explanations show records, so they stay at the site."""
