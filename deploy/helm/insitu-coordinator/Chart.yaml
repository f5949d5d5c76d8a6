apiVersion: v2
name: insitu-coordinator
description: The insitu coordinator and its pool of workers
type: application
version: 0.1.0
appVersion: "0.1.0"
kubeVersion: ">=1.25.0-0"
