# Slots for two pods of one GPU each.
apiVersion: berth.dev/v1alpha1
kind: Reservation
metadata: {namespace: research, name: demo}
spec:
  replicas: 2
  requests: {nvidia.com/gpu: 1}
  duration: 2h
