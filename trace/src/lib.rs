//! Values, events, the job graph, selection rules and the sending end of the socket.
