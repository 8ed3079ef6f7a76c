"""Each answer built once as data, and then shown as a panel, a table or JSON."""
