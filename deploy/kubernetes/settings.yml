apiVersion: v1
kind: ConfigMap
metadata:
  name: tutorstream
data:
  TUTORSTREAM_HOST: 0.0.0.0
  TUTORSTREAM_PORT: "8700"
