version: 2
identity: /run/insitu/identity
listen: 0.0.0.0:7000
advertise: coordinator
spill: /var/lib/insitu
sites:
  east: dials_in
  north: dials_in
  south: dials_in
http:
  listen: 0.0.0.0:7080
  password_file: /run/insitu/identity/status-password
  # The port is published on the host's loopback alone, and no browser trusts the CA.
  tls: false
