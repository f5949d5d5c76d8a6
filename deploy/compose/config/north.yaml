version: 2
name: north
identity: /run/insitu/identity
coordinator: coordinator:7000
policy: {mode: aggregate, min_rows: 10, min_cell: 3}
datasets:
  randhie: /data/north.csv
