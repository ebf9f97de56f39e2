import java.io.File;
import java.io.IOException;
import java.io.PrintStream;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.HashSet;
import java.util.HexFormat;
import java.util.List;
import java.util.Objects;
import java.util.Set;
import org.graalvm.visualvm.lib.jfluid.heap.*;

/**
 * Prints what VisualVM's heap library sees in a dump, for tests/support/visualvm.c. Every size is
 * the library's. Fields are separated by tabs:
 *
 * <pre>
 * B id size retained pointers contents fields class   a block, with its tails and chunks
 * R retained pointers by-class fields class           a global, a mapping, or hpcmd.Leaked
 * H block holder thread tid frame                     a pointer in a frame, a register or TLS
 * </pre>
 */
public final class ReadDump {
    private static final int CONTENT_BYTES = 64;
    private static final String HUGE = "hpcmd.HugeBlock[]";
    private static final PrintStream OUT = new PrintStream(
        new java.io.BufferedOutputStream(System.out), false, StandardCharsets.UTF_8);

    private static String nameOf(Instance object) {
        return object.getJavaClass().getName();
    }

    private static List<Instance> referents(List<FieldValue> fields) {
        List<Instance> found = new ArrayList<>();
        for (FieldValue field : fields) {
            if (field instanceof ObjectFieldValue reference && reference.getInstance() != null) {
                found.add(reference.getInstance());
            }
        }
        return found;
    }

    /** The names of those that are not null, in the order of the alphabet. */
    private static String namesOf(List<FieldValue> fields) {
        return String.join(" ", fields.stream()
                                    .filter(field -> !referents(List.of(field)).isEmpty())
                                    .map(field -> field.getField().getName())
                                    .sorted()
                                    .toList());
    }

    private static List<Instance> referents(Instance object) {
        if (!(object instanceof ObjectArrayInstance array)) {
            return referents(object.getFieldValues());
        }
        return array.getValues().stream().filter(value -> value != null).toList();
    }

    private static boolean isBlock(Instance object) {
        String name = nameOf(object);
        JavaClass base = object.getJavaClass().getSuperClass();
        return name.endsWith("[]")
            ? name.equals(HUGE) || !(name.startsWith("hpcmd.") || name.equals("char[]"))
            : base != null && base.getName().equals("hpcmd.Block");
    }

    /** Adds up the objects that stand for one block, or for one root's holder. */
    private static final class Whole {
        long size;
        long pointers;

        void add(Instance object) {
            size += object.getSize();
            for (Instance target : referents(object)) {
                if (nameOf(object).equals(HUGE) || !isBlock(target)) {
                    add(target);
                } else {
                    pointers++;
                }
            }
        }
    }

    private static String contentsOf(Instance object) {
        ByteBuffer bytes = ByteBuffer.allocate(CONTENT_BYTES).order(ByteOrder.LITTLE_ENDIAN);
        if (object instanceof PrimitiveArrayInstance array) {
            List<String> values = array.getValues();
            while (bytes.hasRemaining()) {
                bytes.put(Byte.parseByte(values.get(bytes.position())));
            }
        }
        while (bytes.hasRemaining()
               && object.getValueOfField("raw+0x" + Integer.toHexString(bytes.position()))
                      instanceof Long word) {
            bytes.putLong(word);
        }
        return HexFormat.of().formatHex(bytes.array(), 0, bytes.position());
    }

    private static void printBlocks(Heap heap, boolean retained) {
        Set<Long> chunks = new HashSet<>();
        JavaClass huge = heap.getJavaClassByName(HUGE);
        for (Instance head : huge.getInstances()) {
            referents(head).forEach(chunk -> chunks.add(chunk.getInstanceId()));
        }
        for (var all = heap.getAllInstancesIterator(); all.hasNext();) {
            Instance object = all.next();
            if (isBlock(object) && !chunks.contains(object.getInstanceId())) {
                Whole whole = new Whole();
                whole.add(object);
                OUT.println("B\t" + object.getInstanceId() + "\t" + whole.size + "\t"
                            + (retained ? object.getRetainedSize() : -1) + "\t" + whole.pointers
                            + "\t" + contentsOf(object) + "\t" + namesOf(object.getFieldValues())
                            + "\t" + nameOf(object));
            }
        }
    }

    private static void printRoots(Heap heap, boolean retained) {
        for (JavaClass root : heap.getAllClasses()) {
            if (!root.getName().matches("(global|mapping)\\..*|hpcmd\\.Leaked")) {
                continue;
            }
            Whole holders = new Whole();
            for (Instance target : referents(root.getStaticFieldValues())) {
                if (isBlock(target)) {
                    holders.pointers++;
                } else {
                    holders.add(target);
                }
            }
            Instance self = heap.getInstanceByID(root.getJavaClassId());
            long bytes = retained ? self.getRetainedSize() - self.getSize() - holders.size : -1;
            long byClass = retained ? root.getRetainedSizeByClass() - holders.size : -1;
            OUT.println("R\t" + bytes + "\t" + holders.pointers + "\t" + byClass + "\t"
                        + namesOf(root.getStaticFieldValues()) + "\t" + root.getName());
        }
    }

    private static void printThreads(Heap heap) {
        for (GCRoot root : heap.getGCRoots()) {
            if (!(root instanceof JavaFrameGCRoot local)) {
                continue;
            }
            ThreadObjectGCRoot thread = local.getThreadGCRoot();
            Instance name = (Instance) thread.getInstance().getValueOfField("name");
            String letters =
                String.join("", ((PrimitiveArrayInstance) name.getValueOfField("value")).getValues());
            StackTraceElement[] trace = thread.getStackTrace();
            int number = local.getFrameNumber();
            String frame = number >= 0 ? trace[number].getMethodName() : "";
            for (Instance block : referents(root.getInstance())) {
                OUT.println("H\t" + block.getInstanceId() + "\t" + nameOf(root.getInstance()) + "\t"
                            + letters + "\t" + thread.getInstance().getValueOfField("tid") + "\t"
                            + frame);
            }
        }
    }

    /** FILE, then "retained" or "shallow". */
    public static void main(String[] arguments) throws IOException {
        Heap heap = HeapFactory.createHeap(new File(arguments[0]));
        boolean retained = arguments[1].equals("retained");
        // MAT's report of top components fails without this class.
        Objects.requireNonNull(heap.getJavaClassByName("java.lang.Object[]"));
        printBlocks(heap, retained);
        printRoots(heap, retained);
        printThreads(heap);
        OUT.flush();
    }
}
