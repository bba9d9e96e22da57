"""The charts and page that every report uses, and the reports made from them."""
