"""Methods from other papers. They use only the public interface, as a plug-in would."""
