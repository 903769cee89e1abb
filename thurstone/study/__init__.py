"""Plans a study and runs it in participants' browsers. Only `server` needs the collect extra."""
