"""Users' own data: tables, images, arrays and reviewed label lists."""
