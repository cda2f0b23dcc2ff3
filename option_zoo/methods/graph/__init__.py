"""The method 'graph': map the places that the options reach, and plan over them."""
