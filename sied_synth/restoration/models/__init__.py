"""The networks and their inputs. To add either, write its file here and name it in `catalogue`."""
