apiVersion: v2
name: insitu-site
description: An insitu site, which dials the coordinator and takes no connections
type: application
version: 0.1.0
appVersion: "0.1.0"
kubeVersion: ">=1.25.0-0"
