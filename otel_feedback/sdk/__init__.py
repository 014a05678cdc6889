"""What runs inside an application: live context, recording, and delivery that reads the reply."""
