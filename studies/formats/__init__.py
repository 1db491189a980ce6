"""Reading and writing bytes: sheets, zips, pictures, masks, tables and charts."""
